import itertools

import canonid


class _Count(itertools.count):
    pass


canonid.register(_Count, inert=True)


def counter(start=0):
    """A function that counts its calls, and adds nothing to a key."""
    return _Count(start).__next__
