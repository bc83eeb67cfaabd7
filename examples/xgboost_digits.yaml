# howdah run -f examples/xgboost_digits.yaml
name: digits
framework: xgboost
command: xgboost_digits.py
instances: 4
cores: 1
memory: 1g
timeout: 10m
