"""Which of a caller's options must stay out of what another library shows or stores."""

import contextlib
from collections.abc import Mapping

from apivtab.profile import ProfileSource
from apivtab.profile.options import read_options
from apivtab.scan import Source


def secret_names(profile: ProfileSource, options: Mapping[str, str]) -> set[str]:
    """The options that are secrets or hold one, as `URI` and `Other` can. Only the profile can tell."""
    with contextlib.closing(Source(profile, options)) as source:
        known = source.profile.options
        return {
            name
            for name, value in options.items()
            if any(map(known.is_secret, read_options({name: value}))) or known.secrets.redact(value) != value
        }
