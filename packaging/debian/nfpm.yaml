# packaging/build sets the variables. STAGED is the folder that the archive for Linux is made from.
name: stompgate
arch: ${ARCH}
version: ${VERSION}
version_schema: none
section: net
priority: optional
maintainer: stompgate <stompgate@localhost>
description: |-
  HTTP gateway for safe transactions on a message broker
  It lets any HTTP client take a message, then acknowledge it and send others
  as one step, on RabbitMQ, ActiveMQ or Artemis.
depends:
  - adduser
recommends:
  - ca-certificates

# /var/lib/stompgate is left to systemd, so that dpkg never counts the ledger's folder as its own to remove.
contents:
  - src: ${STAGED}/stompgate
    dst: /usr/bin/stompgate
    expand: true
    file_info: {mode: 0755}
  - src: stompgate.service
    dst: /lib/systemd/system/stompgate.service
    file_info: {mode: 0644}
  # Only systemd reads it, as root.
  - src: stompgate.env
    dst: /etc/stompgate/stompgate.env
    type: config
    file_info: {mode: 0600}
  - src: ${STAGED}/README.md
    dst: /usr/share/doc/stompgate/README.md
    expand: true
  - src: ${STAGED}/docs
    dst: /usr/share/doc/stompgate/docs
    type: tree
    expand: true
  - src: ${STAGED}/api/openapi.yaml
    dst: /usr/share/doc/stompgate/api/openapi.yaml
    expand: true
  - src: ${STAGED}/examples/worker.sh
    dst: /usr/share/doc/stompgate/examples/worker.sh
    expand: true
    file_info: {mode: 0755}

scripts:
  postinstall: postinst
  preremove: prerm
  postremove: postrm
