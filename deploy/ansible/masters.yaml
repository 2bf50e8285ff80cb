# ansible-playbook -i INVENTORY -e readygate_deb=FILE masters.yaml
- name: Gate the masters, one at a time
  hosts: masters
  become: true
  gather_facts: false
  serial: 1
  any_errors_fatal: true
  roles: [readygate]
