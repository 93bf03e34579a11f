"""What some systems lack. A test is skipped only where its subject does not exist, and the skip says what that is."""

import ctypes
import os
import sys

import pytest

ON_WINDOWS = sys.platform == "win32"
UNDER_WINE = ON_WINDOWS and hasattr(ctypes.cdll.ntdll, "wine_get_version")


def not_on_windows(subject):
    """Return a mark that skips a test on Windows, which has no `subject`."""
    return pytest.mark.skipif(ON_WINDOWS, reason=f"Windows has no {subject}")


def only_on_windows(subject):
    """Return a mark that skips a test on every other system, since only Windows has `subject`."""
    return pytest.mark.skipif(not ON_WINDOWS, reason=f"only Windows has {subject}")


def not_under_wine(artefact):
    """Return a mark that skips a test under Wine, where it fails because of this difference from Windows."""
    return pytest.mark.skipif(UNDER_WINE, reason=f"Wine {artefact}")


def symlink(target, name):
    """Make a symbolic link, or skip the test if this system makes none."""
    try:
        os.symlink(target, name)
    except OSError as error:
        if not ON_WINDOWS:
            raise
        pytest.skip(f"Windows does not let this user make symbolic links: {error.strerror}")
    if not os.path.islink(name):
        pytest.skip("Wine makes no symbolic links")
