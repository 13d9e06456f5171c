from ptoas_check.rules.entry import Entry


class Flow(Entry):
    pass
