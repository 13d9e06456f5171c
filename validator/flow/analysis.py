class Flow:
    def __init__(self, explainer):
        self._ops = []
        self._kept = set()

    def add(self, op, outcome):
        self._ops.append((op, outcome))

    def keep(self, value):
        self._kept.add(value)

    def live_ops(self):
        used, live = set(self._kept), set()
        for op, _ in reversed(self._ops):
            if not op.results or not used.isdisjoint(op.results):
                live.add(op)
                used.update(op.operands)
        return live

    def diagnostics(self, live):
        return []
