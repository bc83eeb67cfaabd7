# howdah run -f examples/tensorflow_ps.yaml
framework: tensorflow
command: tensorflow_ps.py
roles:
  chief: {}
  worker: {instances: 2}
  ps: {}
