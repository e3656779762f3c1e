# relray on AWS: `ray up cluster.yaml` from a checkout. docs/cluster.md says what to set up first.
# This file is validated offline. It has not been run on a real cloud.
cluster_name: relray
max_workers: 12
idle_timeout_minutes: 5
auth_mode: token

provider:
  type: aws
  region: us-west-2 # the region of your buckets
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

# The image pins Ray, Python and CUDA. Keep its Ray within the range that pyproject.toml allows.
docker:
  image: rayproject/ray:2.61.0-py311-gpu
  container_name: relray
  run_options: ["--ulimit nofile=65536:65536"]

head_node_type: head
available_node_types:
  head:
    resources: { CPU: 0 } # it lists and commits; it runs no model and decodes nothing
    node_config:
      InstanceType: m6i.xlarge
      IamInstanceProfile: { Name: relray-head }
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: { VolumeSize: 256, VolumeType: gp3 }

  gpu:
    min_workers: 0
    max_workers: 8
    resources: { CPU: 8, GPU: 1 }
    node_config:
      InstanceType: g6.2xlarge # one L4
      InstanceMarketOptions: { MarketType: spot }
      IamInstanceProfile: { Name: relray-worker }
      BlockDeviceMappings: *disk

  decode:
    min_workers: 0
    max_workers: 4
    resources: { CPU: 16 }
    node_config:
      InstanceType: c6i.4xlarge
      InstanceMarketOptions: { MarketType: spot }
      IamInstanceProfile: { Name: relray-worker }
      BlockDeviceMappings: *disk

file_mounts:
  ~/relray/pyproject.toml: pyproject.toml
  ~/relray/README.md: README.md
  ~/relray/relray: relray

setup_commands:
  - pip install "ray[data,train,default]==2.61.0" ~/relray
head_setup_commands: []

# The dashboard, which accepts jobs, listens on the head's loopback: `ray dashboard` tunnels to it.
# RELRAY_DEVICE makes every job wait for GPUs rather than run its models on CPUs.
head_start_ray_commands:
  - ray stop
  - >-
    RELRAY_DEVICE=cuda ray start --head --port=6379 --dashboard-host=127.0.0.1
    --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
