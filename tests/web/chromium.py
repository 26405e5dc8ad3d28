"""Finds a Chromium for the browser tests. As a program, it exits 1 if there is none."""

import os
import shutil
import sys

from playwright.sync_api import sync_playwright

NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")


def find(playwright):
    if named := os.environ.get("FANFOLD_TEST_CHROMIUM"):
        return shutil.which(named)
    return next(filter(None, map(shutil.which, (*NAMES, playwright.chromium.executable_path))), None)


if __name__ == "__main__":
    with sync_playwright() as started:
        sys.exit(find(started) is None)
