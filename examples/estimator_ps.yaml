# howdah run -f examples/estimator_ps.yaml
framework: tensorflow
command: estimator_ps.py
roles:
  chief: {}
  worker: {instances: 1}
  ps: {}
  evaluator: {}
