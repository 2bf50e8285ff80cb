- name: Copy the package
  ansible.builtin.copy:
    src: "{{ readygate_deb }}"
    dest: /var/cache/readygate.deb
    mode: "0644"

- name: Install the package
  ansible.builtin.apt:
    deb: /var/cache/readygate.deb
  register: readygate_package

- name: Write the config
  ansible.builtin.copy:
    content: "{{ readygate_config }}"
    dest: /etc/readygate/config.yaml
    mode: "0644"
  register: readygate_file

# It runs each time, so that a sync which has failed is tried again.
- name: Put the holds in force
  ansible.builtin.command: readygate units sync
  changed_when: readygate_package.changed or readygate_file.changed

- name: See whether a package has asked for a reboot
  ansible.builtin.stat:
    path: /run/reboot-required
  register: readygate_required

- name: Reboot in turn
  when: readygate_reboot | bool or readygate_required.stat.exists
  block:
    - name: Take the turn
      ansible.builtin.command: readygate guard node --timeout {{ readygate_reboot_timeout | int }}s -- true
      changed_when: true

    - name: Reboot
      ansible.builtin.reboot:
        reboot_timeout: "{{ readygate_reboot_timeout }}"

    # --allow-outage leaves only the wait for the turn's end, and for the gates.
    - name: Wait until this master is back
      ansible.builtin.command: readygate guard node --allow-outage --timeout {{ readygate_reboot_timeout | int }}s
      changed_when: false
