# howdah run -f examples/mxnet_ps.yaml
framework: dmlc
command: mxnet_ps.py
roles:
  worker: {instances: 2}
  server: {instances: 2}
