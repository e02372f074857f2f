"""How queries are grouped and ranks are counted, in the ranking kernels and in torch alike."""

import numpy as np

# The columns of a query's counts. RAW and FILTERED count 2 for each candidate that beats the true answer and
# 1 for each that ties with it, so the rank is 1 + count / 2. FILTERED leaves out the query's other known
# answers. NOT_A_NUMBER is above zero if any score was NaN.
RAW, FILTERED, NOT_A_NUMBER = range(3)

# The queries from `start` up to `stop`, whose candidates all stand on the same side of the same relation.
# `relation` is a row of the relation tables.
QUERY_GROUP = np.dtype([(name, np.int64) for name in ("start", "stop", "relation", "side")], align=True)
# The `relation` of a group whose candidates are compared as they are stored, with no relation transform.
UNTRANSFORMED = -1
