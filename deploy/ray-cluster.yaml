# A Ray cluster on AWS. Checked against Ray's schema, but not yet launched: see docs/monitoring.md.
# Set the image and the region, then:
#   ray up deploy/ray-cluster.yaml
#   ray dashboard deploy/ray-cluster.yaml    # forwards port 8265 over SSH
#   ray job submit --address http://127.0.0.1:8265 --working-dir jobs -- \
#       evaluator run JOB.yaml --out s3://BUCKET/runs/first
#   ray down deploy/ray-cluster.yaml
cluster_name: evaluator
max_workers: 2

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: registry.example.com/evaluator:latest  # built from deploy/Dockerfile
  container_name: evaluator
  # The driver runs on the head, so keys go there alone. To pass some, put NAME=value lines in a file on the head:
  # head_run_options: [--env-file /home/ubuntu/evaluator.env]

head_node_type: head
available_node_types:
  head:
    # Keeps llama-servers off the driver's cores. The role that Ray gives the head can write to S3.
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.xlarge
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 256}}
  worker:
    # A run sizes itself by the nodes that are up when it starts, so keep them up.
    min_workers: 2
    max_workers: 2
    resources: {}
    node_config:
      InstanceType: c6i.4xlarge
      # The work of a node that is taken away is redone elsewhere.
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 256}}

# The image has Ray and the package. Only the head's autoscaler needs more.
setup_commands: []
head_setup_commands:
  - pip install --user boto3

# The dashboard runs any job that it is sent, so it stays on loopback.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
