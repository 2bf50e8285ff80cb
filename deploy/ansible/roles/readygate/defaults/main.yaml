# readygate_deb, the package's path on the control node, has no default.
readygate_config: |
  control_plane: all
# Reboot even if no package has asked for it.
readygate_reboot: false
# In seconds: long enough for another master's whole reboot.
readygate_reboot_timeout: 900
