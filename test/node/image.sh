#!/bin/sh
# Prints the path of the nodes' base image, and builds it first if the cache
# has none for this package list. Any number of these may run at once.
# The argument is a Debian suite, such as bookworm.
set -eu

packages=systemd,systemd-sysv,dbus,iproute2,procps,curl,ca-certificates,acl,cloud-init,etcd-server,etcd-client

cache=/var/cache/readygate-test
suite=${1:?name a Debian suite, such as bookworm}
image=$cache/image-$suite-$(echo "$packages" | sha256sum | cut -c1-12)

build() {
	# The host may have other vendors' repositories; a node gets Debian's only.
	apt-get indextargets --format "deb \$(REPO_URI) $suite main" 'Origin: Debian' 'Created-By: Packages' \
		'Component: main' "Codename: $(. /etc/os-release && echo "$VERSION_CODENAME")" | sort -u >"$image.list"
	if [ ! -s "$image.list" ]; then
		echo "apt knows of no Debian repository; run apt-get update" >&2
		exit 1
	fi
	rm -rf --one-file-system "$image.new"
	mmdebstrap --variant=apt --dpkgopt=force-unsafe-io --include="$packages" "$suite" "$image.new" "$image.list"
	: >"$image.new/etc/machine-id"
	: >"$image.new/etc/fstab"
	: >"$image.new/etc/resolv.conf"
	: >"$image.new/etc/cloud/cloud-init.disabled"
	systemctl --root="$image.new" disable etcd.service
	# On systemd 257, logind hangs a poweroff once D-Bus has been restarted.
	[ "$suite" != trixie ] || systemctl --root="$image.new" mask systemd-logind.service
	if [ "$suite" = bullseye ]; then # its etcdctl speaks version 2 by default
		printf '#!/bin/sh\nETCDCTL_API=3 exec /usr/bin/etcdctl "$@"\n' | install /dev/stdin "$image.new/usr/local/bin/etcdctl"
	fi
	mv "$image.new" "$image"
}

if [ ! -d "$image" ]; then
	mkdir -p "$cache"
	exec 9>"$image.lock"
	flock 9
	[ -d "$image" ] || build >&2
fi
echo "$image"
