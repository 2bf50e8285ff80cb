# Read by ./build, which lays out root/ first.
name: readygate
arch: ${ARCH}
version: ${VERSION}
version_schema: none
section: admin
maintainer: ${MAINTAINER}
license: Apache-2.0
description: |-
  Readiness gate for Kubernetes control-plane nodes
  Holds static pods and systemd units until their disks, certificates, etcd
  and the apiserver are ready, and names the cause when they are not.
rpm:
  group: System/Daemons
  buildhost: reproducible
  packager: ${MAINTAINER}

contents:
  - {src: root/usr/bin/readygate, dst: /usr/bin/readygate}
  - {src: root/usr/lib/systemd/system/*, dst: /usr/lib/systemd/system/}
  - {src: root/usr/lib/systemd/system-preset/*, dst: /usr/lib/systemd/system-preset/, packager: rpm}
  - {src: root/usr/share/readygate, dst: /usr/share/readygate, type: tree}
  - {src: root/usr/share/doc/readygate, dst: /usr/share/doc/readygate, type: tree, packager: deb}
  - {src: root/usr/share/doc/readygate/LICENSE, dst: /usr/share/doc/readygate/LICENSE, type: doc, packager: rpm}
  - {src: root/usr/share/doc/readygate/THIRD-PARTY-LICENSES, dst: /usr/share/doc/readygate/THIRD-PARTY-LICENSES, type: doc, packager: rpm}
  - {src: root/usr/share/doc/readygate/runbook.md, dst: /usr/share/doc/readygate/runbook.md, type: doc, packager: rpm}
  - {dst: /usr/share/doc/readygate, type: dir, packager: rpm}
  - {src: deb/copyright, dst: /usr/share/doc/readygate/, packager: deb}
  - {src: deb/changelog.gz, dst: /usr/share/doc/readygate/, packager: deb}
  - {src: deb/lintian-overrides, dst: /usr/share/lintian/overrides/readygate, packager: deb}
  - {src: root/usr/share/man/man1/readygate.1.gz, dst: /usr/share/man/man1/, packager: deb}
  - {src: root/usr/share/man/man1/readygate.1.gz, dst: /usr/share/man/man1/readygate.1.gz, type: doc, packager: rpm}
  - {src: root/usr/share/bash-completion/completions/readygate, dst: /usr/share/bash-completion/completions/}
  - {src: root/usr/share/zsh/site-functions/_readygate, dst: /usr/share/zsh/vendor-completions/, packager: deb}
  - {src: root/usr/share/zsh/site-functions/_readygate, dst: /usr/share/zsh/site-functions/, packager: rpm}
  - {dst: /etc/readygate, type: dir}
  - {dst: /etc/readygate/conf.d, type: dir}

overrides:
  deb:
    depends: ["init-system-helpers (>= 1.52)"]
    recommends: [dbus] # for a unit check without root
    scripts: {postinstall: deb/postinst, preremove: deb/prerm, postremove: deb/postrm}
  rpm:
    scripts: {postinstall: rpm/post, preremove: rpm/preun, postremove: rpm/postun}
