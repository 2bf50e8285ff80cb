#cloud-config
# A kubeadm master, in the shape of Cluster API's user-data. The image has
# readygate, containerd 2, kubelet and kubeadm installed.
# For a master that joins, write a JoinConfiguration, and run "kubeadm join --config FILE".
write_files:
  - path: /etc/readygate/config.yaml
    content: |
      control_plane: all
  - path: /run/kubeadm/kubeadm.yaml
    permissions: "0640"
    content: |
      apiVersion: kubeadm.k8s.io/v1beta4
      kind: InitConfiguration
      ---
      apiVersion: kubeadm.k8s.io/v1beta4
      kind: ClusterConfiguration
      kubernetesVersion: v1.34.3
      controlPlaneEndpoint: api.example.com:6443

# cloud-init sees only the last exit code, so a step that fails must end the script.
runcmd:
  # Cluster API's preKubeadmCommands:
  - readygate units sync || exit
  # Its own step, which has no "|| exit" but leaves a file if it succeeds:
  - kubeadm init --config /run/kubeadm/kubeadm.yaml --upload-certs && mkdir -p /run/cluster-api && echo success >/run/cluster-api/bootstrap-success.complete
  # Its postKubeadmCommands:
  - test -e /run/cluster-api/bootstrap-success.complete || exit
  - readygate wait apiserver || exit
  - readygate status --unmet
