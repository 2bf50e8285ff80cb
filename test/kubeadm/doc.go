// Package kubeadm tests pod holds on masters with the real kubeadm, kubelet,
// containerd and runc. Its tests need the tag "node".
package kubeadm
