#!/bin/sh
# Prints the path of what a kubeadm node needs: programs and container images.
# It builds them first if the cache has none. Any number of these may run at once.
#
#   kit.sh [PREFIX ETCD]   with the Kubernetes and the etcd at these paths in the cache
set -eu
cd "$(dirname "$0")"

cache=/var/cache/readygate-test
tools=$cache/${1:-tools}/bin
etcd=${2:+$cache/$2}
kubernetes=$("$tools/kubeadm" version -o short)
sum() { cat "$@" | sha256sum | cut -c1-12; }
# containerd takes minutes to compile, so it is kept apart from the rest.
containerd=$cache/containerd-$(sum containerd/go.mod)
kit=$cache/kubeadm-$kubernetes-$({ realpath "${etcd:-/}" && grep go.etcd.io/etcd/server ../../../go.mod; } | sum - kit.sh runc/main.go containerd/go.mod)
export CGO_ENABLED=0

build_containerd() {
	go -C containerd build -ldflags '-s -w' -o "$containerd.new/" \
		-tags no_btrfs,no_devmapper,no_zfs,no_tracing,nri_no_wasm,grpcnotrace tool
	mv "$containerd.new" "$containerd"
}

# image writes an archive, as "docker save" does, of an image with one program.
image() { # PROGRAM
	name=${1##*/}
	tag=$("$tools/kubeadm" config images list --kubernetes-version "$kubernetes" | grep "/$name:")
	dir=$work/image-$name
	install -D -t "$dir/root/usr/local/bin" "$1"
	install -D -t "$dir/root/lib64" /lib64/ld-linux-*
	tar -C "$dir/root" -cf "$dir/layer.tar" .
	cat >"$dir/config.json" <<-END
		{"architecture": "$(go env GOARCH)", "os": "linux",
		 "config": {"Env": ["PATH=/usr/local/bin"], "Entrypoint": ["$name"]},
		 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum <"$dir/layer.tar" | cut -d' ' -f1)"]}}
	END
	echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"$tag\"], \"Layers\": [\"layer.tar\"]}]" >"$dir/manifest.json"
	tar -C "$dir" -cf "$kit.new/images/$name.tar" manifest.json config.json layer.tar
}

build_kit() {
	work=$kit.new/work
	rm -rf "$kit.new"
	mkdir -p "$kit.new/bin" "$kit.new/images" "$kit.new/containerd-1"
	install -d -o _apt "$work"
	(cd "$work" && apt-get download -qq runc containerd && for deb in *.deb; do dpkg-deb --extract "$deb" debian; done)
	cp "$work"/debian/usr/bin/containerd "$work"/debian/usr/bin/containerd-shim-runc-v2 "$work"/debian/usr/bin/ctr "$kit.new/containerd-1"
	cp -R "$containerd" "$kit.new/containerd-2"
	cp "$work/debian/usr/sbin/runc" "$tools/kubeadm" "$tools/kubelet" "$kit.new/bin"
	go build -ldflags '-s -w' -o "$kit.new/bin/runc-without-limits" ./runc
	if [ -n "$etcd" ]; then
		cp "$etcd" "$work/etcd"
	else
		go build -ldflags '-s -w' -o "$work/etcd" ../../fixture/etcd37
	fi
	echo 'int pause(void); int main(void) { for (;;) pause(); }' | gcc -static -s -x c -o "$work/pause" -
	for program in "$work/pause" "$work/etcd" "$tools/kube-apiserver" "$tools/kube-controller-manager" "$tools/kube-scheduler"; do
		image "$program"
	done
	echo "$kubernetes" >"$kit.new/version"
	rm -r "$work"
	mv "$kit.new" "$kit"
}

if [ ! -d "$kit" ]; then
	exec 9>"$cache/kubeadm.lock"
	flock 9
	[ -d "$containerd" ] || build_containerd >&2
	[ -d "$kit" ] || build_kit >&2
fi
echo "$kit"
