#cloud-config
# A master whose etcd keys come from another provisioner, at any time.
# The image has readygate and etcd installed, and etcd.service disabled.
write_files:
  - path: /etc/readygate/conf.d/etcd.yaml
    content: |
      gates:
        etcd-certs:
          timeout: 10m
          checks:
            - cert: {path: /pki/etcd.crt, key: /pki/etcd.key, ca: /pki/ca.crt, readable_by: etcd}
            - cert: {path: /pki/etcd-peer.crt, key: /pki/etcd-peer.key, ca: /pki/ca.crt, readable_by: etcd}
            # This takes the place of a chown that may run before the keys exist.
            - file: {path: /pki/etcd*.key, at_least: 2, owner: etcd, mode: "0600", repair: true}
          holds: [etcd.service]

runcmd:
  - readygate units sync || exit
  # etcd starts when its keys are right, even if that is after the timeout.
  - systemctl enable --now --no-block etcd.service || exit
  # Without "|| exit", the steps that follow run even after a timeout.
  - readygate wait --name provisioner --file /run/provision.done --timeout 20m
  - readygate wait etcd-certs
  # cloud-init sees only the last exit code. This is 1 if any wait of this boot
  # has timed out and is still unmet, so "cloud-init status" says "error".
  - readygate status --unmet
