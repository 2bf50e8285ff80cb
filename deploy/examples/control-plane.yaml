# The whole config of every master, be it kubeadm's, k3s's or one of systemd units.
# Save it as /etc/readygate/config.yaml, then run: readygate units sync
# `readygate init --explicit` prints the gates that it stands for on a node.
control_plane: all
