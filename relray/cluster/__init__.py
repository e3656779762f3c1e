"""Starting or joining Ray, and what a job needs to know about the cluster it runs on."""
