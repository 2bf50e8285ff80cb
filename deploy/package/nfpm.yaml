# Read by ./build, which lays out root/ first.
name: readygate
arch: ${ARCH}
version: ${VERSION}
version_schema: none
section: admin
maintainer: The readygate authors
license: Apache-2.0
description: |-
  Readiness gate for Kubernetes control-plane nodes
  Holds systemd units until their certificates, etcd, the apiserver and other
  preconditions are ready, and names the cause when they are not.

contents:
  - {src: root/usr/bin/readygate, dst: /usr/bin/readygate}
  - {src: root/usr/lib/systemd/system/*, dst: /usr/lib/systemd/system/}
  - {src: root/usr/lib/systemd/system-preset/*, dst: /usr/lib/systemd/system-preset/, packager: rpm}
  - {src: root/usr/share/readygate, dst: /usr/share/readygate, type: tree}
  - {src: root/usr/share/doc/readygate, dst: /usr/share/doc/readygate, type: tree}
  - {src: root/usr/share/man/man1/readygate.1.gz, dst: /usr/share/man/man1/}
  - {src: root/usr/share/bash-completion/completions/readygate, dst: /usr/share/bash-completion/completions/}
  - {src: root/usr/share/zsh/site-functions/_readygate, dst: /usr/share/zsh/vendor-completions/, packager: deb}
  - {src: root/usr/share/zsh/site-functions/_readygate, dst: /usr/share/zsh/site-functions/, packager: rpm}
  - {dst: /etc/readygate, type: dir}
  - {dst: /etc/readygate/conf.d, type: dir}

overrides:
  deb:
    depends: [init-system-helpers]
    recommends: [dbus] # for a unit check without root, and to hear a stop while systemd re-executes
    scripts: {postinstall: deb/postinst, preremove: deb/prerm, postremove: deb/postrm}
  rpm:
    scripts: {postinstall: rpm/post, preremove: rpm/preun, postremove: rpm/postun}
