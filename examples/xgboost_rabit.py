"""XGBoost 1.7 or 2.0 over rabit.

    howdah run -n 3 --framework dmlc examples/xgboost_rabit.py

Worker k has only the rows of group k, so the model predicts 1, 2, 3, ... only if all take part.
"""

import json
import os

import numpy as np
import xgboost

with xgboost.collective.CommunicatorContext():  # reads the DMLC_* variables
    shard, shards = xgboost.collective.get_rank(), xgboost.collective.get_world_size()
    rows = xgboost.DMatrix(np.full((64, 1), shard), np.full(64, shard + 1))
    model = xgboost.train({"tree_method": "hist"}, rows, 40, evals=[(rows, "all")], verbose_eval=10)

predictions = model.inplace_predict(np.arange(shards).reshape(-1, 1))
print("predictions", predictions)
with open(os.environ["HOWDAH_REPORT"], "a") as report:
    print(json.dumps({"result": predictions.tolist()}), file=report)
