"""The answers of a study with several goals."""

from zonat_client.records import Best
from zonat_server.store.database import Database
from zonat_server.store.rows import StudyRow
from zonat_server.study.answer import answer
from zonat_server.study.learner import Learner


def front(database: Database, learner: Learner, study: StudyRow) -> list[Best]:
    return [answer(database, learner, study)]


def knee(database: Database, learner: Learner, study: StudyRow) -> Best:
    return answer(database, learner, study)
