"""An HTTP service whose requests never wait for the compiler. Run `gunicorn` in this folder."""

from pathlib import Path

import numpy as np
from flask import Flask, request
from flask.typing import ResponseReturnValue
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest, multiprocess
from smoothing import moving_average

import jitwarm
from jitwarm.integrations import prometheus

app = Flask(__name__)
registry = CollectorRegistry()
multiprocess.MultiProcessCollector(registry)  # adds up gunicorn's workers, in the folder that gunicorn.conf.py makes
prometheus.register(registry)
warming = jitwarm.warm(Path(__file__).with_name("manifest.yaml"), background=True, strict=True)


@app.get("/live")
def live() -> ResponseReturnValue:
    return {"live": True}


@app.get("/ready")
def ready() -> ResponseReturnValue:
    if not warming.ok:
        return {"ready": False, "warming": warming.summary(), "failed": list(map(str, warming.failed))}, 503
    warming.wait()  # nothing is left to wait for; this brings the stored code into the process that was asked
    return {"ready": True, "warming": warming.summary()}


@app.get("/metrics")
def metrics() -> ResponseReturnValue:
    return generate_latest(registry), {"Content-Type": CONTENT_TYPE_LATEST}


@app.post("/smooth")
def smooth() -> ResponseReturnValue:
    body = request.get_json()
    try:
        values, window = np.array(body["values"], dtype=np.float64), body["window"]
    except (KeyError, TypeError, ValueError, OverflowError):
        return {"error": 'send {"values": [numbers], "window": a count}'}, 400
    # Any other shape or type would be another signature, which strict mode refuses.
    if values.ndim != 1 or not np.isfinite(values).all():
        return {"error": "values is a flat list of finite numbers"}, 400
    if type(window) is not int or not 1 <= window <= len(values):
        return {"error": f"window is a whole number from 1 to the number of values, {len(values)}"}, 400
    return {"averages": moving_average(values, window).tolist()}
