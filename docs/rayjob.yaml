# relray on Kubernetes, with KubeRay 1.5.1 or later: `kubectl apply -f docs/rayjob.yaml`.
# Set the buckets, the image and the service account first: see cluster.md.
# This file is validated offline. It has not been run on a real cluster.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: relray
  namespace: default
spec:
  entrypoint: relray run s3://photos s3://tables/photos --device cuda
  shutdownAfterJobFinishes: true # or the GPUs stay
  backoffLimit: 2 # each retry is a new cluster, and resumes from the tables
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: { mode: token }
    enableInTreeAutoscaling: true
    headGroupSpec:
      serviceType: ClusterIP # the dashboard is not exposed outside the cluster
      rayStartParams: { num-cpus: "0", disable-usage-stats: "true" }
      template:
        spec:
          serviceAccountName: relray
          containers:
            - name: ray
              image: &image registry.example.com/relray:0.3.0
              resources:
                limits: { cpu: "4", memory: 16Gi }
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: relray
            tolerations:
              - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
            containers:
              - name: ray
                image: *image
                resources:
                  limits: { cpu: "7", memory: 28Gi, nvidia.com/gpu: "1" }
      - groupName: decode
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: relray
            containers:
              - name: ray
                image: *image
                resources:
                  limits: { cpu: "15", memory: 28Gi }
