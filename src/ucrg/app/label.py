"""`ucrg label`: answering questions in the browser."""

import logging
import secrets
import socket
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from threading import Thread

from ucrg.align.inputs import CloudInput
from ucrg.app.answer_file import AnswerFile
from ucrg.app.learner import Learner
from ucrg.app.session import NO_FOLDER, Session
from ucrg.app.surroundings import Surroundings
from ucrg.app.writing import Writing
from ucrg.core.errors import UcrgError
from ucrg.core.progress import SILENT, Progress
from ucrg.io.labels import PAGE_FILE
from ucrg.io.paths import AnyPath, identity
from ucrg.jobs.questions import Questions, cache_folder
from ucrg.study.paths import resolve
from ucrg.study.study import Study

USUAL_PORT = 8765
_LOOPBACK = "127.0.0.1"


def label(
    study: AnyPath,
    points: AnyPath | None = None,
    port: int | None = None,
    open: bool = True,
    *,
    out: AnyPath | None = None,
    progress: Progress = SILENT,
    ready: Callable[[str], None] = lambda address: print(address, flush=True),  # noqa: T201
) -> None:
    """Serve the labelling page on this machine, until Ctrl-C. Each answer is saved as it is given.

    Args:
        points: A label file whose points are asked, and which takes their answers. By default the
            model picks the points, and the answers go to from-the-page.csv among the labels.
        port: By default 8765, or any free one if that is taken.
        open: Open the page in the browser.
        out: Where the page's button writes the result; by default `out` beside the study.
        ready: Is given the page's address, which holds its secret token.
    """
    from waitress import create_server

    from ucrg.app.server import make_app

    opened, token = Study.open(study), secrets.token_urlsafe(24)
    result = Path(out) if out else opened.path.parent / "out"
    with (
        _listening(port) as listener,
        open_session(opened, Path(points) if points else None, result, progress) as session,
    ):
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # A short queue is no fault.
        app = make_app(session, token)
        server = create_server(app, sockets=[listener], threads=8, outbuf_overflow=1 << 25)
        with closing(server), suppress(KeyboardInterrupt):
            ready(address := f"http://{_LOOPBACK}:{listener.getsockname()[1]}/?token={token}")
            if open:  # A browser in the terminal would block.
                Thread(target=webbrowser.open, args=[address], daemon=True).start()
            server.run()


@contextmanager
def open_session(
    study: Study, points: Path | None, out: Path, progress: Progress = SILENT
) -> Iterator[Session]:
    with cache_folder(study) as folder, ExitStack() as stack:
        given = AnswerFile(points, study, folder, given=True) if points else None
        writing = stack.enter_context(closing(Writing(study.path, out)))
        tiled, store = study.file.clouds.tiled, folder / "points"
        if given and given.is_check_sample:
            surroundings = Surroundings(store, study.answer_clouds(), {}, 0, tiled)
            surroundings.prepare(_clouds_of(given), progress)
            yield Session(study, surroundings, given, None, None, writing)
            return

        page_file = _page_file(study)
        if not (page_file or given):
            raise study.fault(NO_FOLDER)
        own = AnswerFile(page_file, study, folder) if page_file else None
        is_listed = points and identity(points) in map(identity, study.label_files())
        files, notes = [file for file in (given if is_listed else None, own) if file], []
        if points and not is_listed:
            notes.append(f"The map will learn from {points} once clouds.labels lists it.")
        if (method := study.options.method_name) != "auto":
            notes.append(f"The page shows the map of auto, but the study's method is {method}.")
        for note in notes:
            progress.warn(note)

        questions = Questions(study, folder, progress)
        readings, class_count = questions.start.sources, len(study.legend)
        surroundings = Surroundings(store, _with_sources(questions), readings, class_count, tiled)
        sampled = sorted({*questions.sample.cloud.tolist()})
        surroundings.prepare(_clouds_of(given) if given else sampled, progress)
        learner = stack.enter_context(closing(Learner(questions, surroundings, files)))
        yield Session(study, surroundings, given, own, learner, writing, tuple(notes))


def _with_sources(questions: Questions) -> list[CloudInput]:
    """The clouds, with the predictions of any source that the study has ucrg run."""
    if not any(source.model for source in questions.study.file.sources.values()):
        return questions.clouds
    with questions.maker() as maker:
        return maker.with_predictions(questions.clouds, "query", required=False)


def _clouds_of(file: AnswerFile) -> list[int]:
    if not (clouds := [*dict.fromkeys(place.cloud for place in file.answers)]):
        raise UcrgError(f"{file.path}: it lists no point. Make one with `ucrg pick` or `sample`.")
    return clouds


def _page_file(study: Study) -> Path | None:
    """In the last folder of labels, so that it counts last; or where it already is."""
    listed = [resolve(study.path.parent, written) for written in study.file.clouds.labels]
    files = [file for file in study.label_files() if file.name == PAGE_FILE]
    return next(reversed([*(path / PAGE_FILE for path in listed if path.is_dir()), *files]), None)


def _listening(port: int | None) -> socket.socket:
    try:
        return socket.create_server((_LOOPBACK, USUAL_PORT if port is None else port))
    except (OSError, OverflowError) as error:
        if port is None:
            return _listening(0)
        problem = getattr(error, "strerror", error)
        raise UcrgError(f"port {port} cannot be used: {problem}. Choose another.") from None
