//go:build node

package controlplane

const etcdDefaults = `ETCD_NAME=%[1]s
ETCD_INITIAL_CLUSTER=%[2]s
ETCD_LISTEN_CLIENT_URLS=https://0.0.0.0:2379
ETCD_ADVERTISE_CLIENT_URLS=https://%[1]s:2379
ETCD_LISTEN_PEER_URLS=https://0.0.0.0:2380
ETCD_INITIAL_ADVERTISE_PEER_URLS=https://%[1]s:2380
ETCD_CERT_FILE=/pki/etcd.crt
ETCD_KEY_FILE=/pki/etcd.key
ETCD_TRUSTED_CA_FILE=/pki/ca.crt
ETCD_CLIENT_CERT_AUTH=true
ETCD_PEER_CERT_FILE=/pki/etcd-peer.crt
ETCD_PEER_KEY_FILE=/pki/etcd-peer.key
ETCD_PEER_TRUSTED_CA_FILE=/pki/ca.crt
ETCD_PEER_CLIENT_CERT_AUTH=true
`

const apiServerUnit = `[Unit]
Description=Kubernetes API server

[Service]
Type=notify
ExecStart=/usr/local/bin/kube-apiserver \
  --etcd-servers=%s \
  --etcd-cafile=/pki/ca.crt --etcd-certfile=/pki/client.crt --etcd-keyfile=/pki/client.key \
  --advertise-address=%s --secure-port=6443 --authorization-mode=Node,RBAC \
  --tls-cert-file=/pki/apiserver.crt --tls-private-key-file=/pki/apiserver.key --client-ca-file=/pki/ca.crt \
  --service-account-key-file=/pki/sa.pub --service-account-signing-key-file=/pki/sa.key \
  --service-account-issuer=https://kubernetes.default.svc --service-cluster-ip-range=10.96.0.0/16
Restart=on-failure
RestartSec=1s
TimeoutStopSec=5s

[Install]
WantedBy=multi-user.target
`

const schedulerUnit = `[Unit]
Description=Kubernetes scheduler

[Service]
ExecStart=` + SchedulerCommand + `
Restart=on-failure
RestartSec=1s
TimeoutStopSec=5s

[Install]
WantedBy=multi-user.target
`

const kubeconfigText = `apiVersion: v1
kind: Config
current-context: default
contexts:
  - name: default
    context: {cluster: default, user: default}
clusters:
  - name: default
    cluster:
      server: https://127.0.0.1:6443
      certificate-authority-data: %s
users:
  - name: default
    user:
      client-certificate-data: %s
      client-key-data: %s
`
