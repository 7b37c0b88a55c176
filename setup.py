"""Hand the dependency lists in settings.ini to setuptools."""

from configparser import ConfigParser

from setuptools import setup

settings = ConfigParser(default_section="none")
settings.read("settings.ini", encoding="utf-8")

setup(
    install_requires=settings["DEFAULT"]["requirements"].split(),
    extras_require={extra: names.split() for extra, names in settings["extras"].items()},
)
