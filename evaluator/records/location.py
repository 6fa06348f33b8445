import re
from functools import lru_cache

_CREDENTIALS = re.compile(r"^[^/]*:.*@")


@lru_cache(maxsize=256)
def public_location(location: str) -> str:
    """A path as it is, or an address without the parts that may hold a secret: the query and any password."""
    scheme, separator, rest = location.partition("://")
    return f"{scheme}://{_CREDENTIALS.sub('', rest.partition('?')[0])}" if separator else location
