# What with-tools.sh installs when the machine lacks it. Any edit leads to a new installation.
channels:
  - conda-forge
dependencies:
  - nodejs=24.16.0
  - kubernetes-server=1.34.3
  - kubernetes-node=1.34.3
  - kubernetes-client=1.34.3
  - etcd=3.4.16
