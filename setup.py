"""Hand setuptools the metadata kept in settings.ini."""

from configparser import ConfigParser
from pathlib import Path

from setuptools import setup

parser = ConfigParser()
parser.read(Path(__file__).with_name("settings.ini"), encoding="utf-8")
settings = parser["DEFAULT"]
course = settings["course_requirements"].split()

setup(
    version=settings["version"],
    description=settings["description"],
    keywords=settings["keywords"].split(),
    install_requires=settings["requirements"].split(),
    extras_require={"course": course, "dev": course + settings["dev_requirements"].split()},
    entry_points={
        "console_scripts": settings["console_scripts"].split(),
        "nbdev": ["diagbayes=diagbayes._modidx:d"],
    },
)
