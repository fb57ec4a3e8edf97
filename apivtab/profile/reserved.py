"""The option names that apivtab itself gives a meaning to, in lower case."""

import re

# They decide where a credential goes, or who can read it on the way. An API may echo one that is put in a new place.
_ROUTES_CREDENTIALS = re.compile(
    r"uri|allowedorigins|callbackurl|oauth\w*url|proxy\w*|awsregion|authscheme|apikeyname|apikeyin|authroute\w+|body"
)
_NAMES_A_FILE = re.compile(r"oauthsettingslocation|cabundle|ssl\w*")
_SETTING = re.compile(
    r"method|body|contenttype|customurlparams|customheaders|pseudocolumns|refdate|timeout|maxretries|maxconcurrency"
    r"|retrywaittime|maxwaittime|ratelimit|cachettl|maxresponsesize|user|password|token|scope|format|xpath|jsonpath|datamodel"
    r"|auth\w+|apikey\w*|oauth\w+|aws\w+"
)


def routes_credentials(name: str) -> bool:
    return _ROUTES_CREDENTIALS.fullmatch(name) is not None


def names_a_file(name: str) -> bool:
    return _NAMES_A_FILE.fullmatch(name) is not None


def is_reserved(name: str) -> bool:
    return _SETTING.fullmatch(name) is not None or routes_credentials(name) or names_a_file(name)
