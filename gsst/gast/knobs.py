import json, os
_K = json.loads(os.environ.get("K", "{}"))
def K(n, d): return _K.get(n, d)
