# A master that runs etcd, kube-apiserver and kube-scheduler as systemd units,
# with its gates written by hand. Most masters need only control-plane.yaml.
# Save it as /etc/readygate/config.yaml, then run: readygate units sync
gates:
  etcd-certs:
    timeout: 10m
    checks:
      - cert: {path: /pki/etcd.crt, key: /pki/etcd.key, ca: /pki/ca.crt, readable_by: etcd}
      - cert: {path: /pki/etcd-peer.crt, key: /pki/etcd-peer.key, ca: /pki/ca.crt, readable_by: etcd}
      - file: {path: /pki/etcd*.key, at_least: 2, owner: etcd, mode: "0600", repair: true}
    holds: [etcd.service]

  etcd:
    stable_for: 3s # every check has passed, without a break, for this long
    checks:
      - etcd: # every endpoint that the apiserver uses: one dead member must not hold it
          endpoints: ["https://master-0:2379", "https://master-1:2379", "https://master-2:2379"]
          ca: /pki/ca.crt
          cert: /pki/client.crt
          key: /pki/client.key
    holds: [kube-apiserver.service]
    one_at_a_time: {until: apiserver, max_turn: 2m}

  apiserver:
    needs: [etcd]
    checks:
      - apiserver: {url: "https://127.0.0.1:6443", kubeconfig: /etc/kubernetes/scheduler.conf}
      - cert: {path: /pki/apiserver.crt, min_validity: 30d}
        id: expiry
        advisory: true # reported and exported, but never closes the gate
    holds: [kube-scheduler.service]
