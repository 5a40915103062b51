"""The thread that keeps the prediction in step with the labels."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import replace

import numpy as np

from fewpoint.annotation.label_state import LabelSource, LabelState
from fewpoint.annotation.prediction import Prediction, Predictor, TrainingInput
from fewpoint.annotation.preview import Previewer, needs_preview
from fewpoint.annotation.status import StatusBoard

log = logging.getLogger(__name__)

REFINEMENT_DELAY_SECONDS = 0.15  # leaves the processor to the tabs that fetch the preview


class PredictionWorker:
    """Requests are numbered. If edits come faster than predictions, the worker skips to the latest request.

    Callers hold `board.condition`.
    """

    def __init__(
        self, predictor: Predictor, state: LabelState, board: StatusBoard, on_change: Callable[[], None]
    ) -> None:
        self.predictor = predictor
        self.prediction: Prediction | None = None
        self._previewer = None
        if needs_preview(predictor):
            self._previewer = Previewer(predictor)
            self.predictor = replace(predictor, segmenter=replace(predictor.segmenter, is_cancelled=self._is_outdated))
        self._state = state
        self._board = board
        self._on_change = on_change
        self._requested = 1
        self._started = self._previewed = self._finished = 0
        self._is_stopped = False
        self._thread = threading.Thread(target=self._run_loop, name="fewpoint-prediction", daemon=True)

    @property
    def is_busy(self) -> bool:
        return self._finished < self._requested and not self._is_stopped

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Must be called without holding the condition."""
        with self._board.condition:
            self._is_stopped = True
            self._board.publish_change()
        self._thread.join()

    def request_update(self) -> None:
        self._requested += 1

    def wait_until_idle(self) -> None:
        self._board.condition.wait_for(lambda: not self.is_busy)

    def suggest_points(self, count: int) -> np.ndarray:
        """Return up to `count` unlabelled points, the most informative first."""
        self._board.condition.wait_for(lambda: self._previewed == self._requested or not self.is_busy)
        has_label = self._state.sources != LabelSource.NONE
        if self._previewer is not None:
            return self._previewer.suggest_points(has_label, count)
        if self.prediction is None:
            return np.empty(0, np.int64)
        return self.predictor.suggest_points(self.prediction, has_label, count)

    def _is_outdated(self) -> bool:
        return self._is_stopped or self._started < self._requested

    def _run_loop(self) -> None:
        while True:
            with self._board.condition:
                self._board.condition.wait_for(self._is_outdated)
                if self._is_stopped:
                    return
                self._started = self._requested
                training = self.predictor.copy_training_input(self._state)
            prediction = self.prediction
            try:
                prediction = self._predict(training)
            except CancelledError:
                continue
            except Exception as error:  # the thread must survive, or every later edit would wait for it
                log.exception("The prediction failed.")
                self._board.publish_notice(f"The prediction failed, so it is out of date: {error!r}", is_error=True)
            with self._board.condition:
                self.prediction = prediction
                self._finished = self._started
                self._on_change()

    def _predict(self, training: TrainingInput) -> Prediction:
        if self._previewer is None:
            return self.predictor.predict(training)
        preview = self._previewer.update_prediction(self.prediction, training)
        with self._board.condition:
            self.prediction = preview
            self._previewed = self._started
            self._on_change()
            if self._board.condition.wait_for(self._is_outdated, REFINEMENT_DELAY_SECONDS):
                raise CancelledError
        with self._board.track_task("Refining"):
            return self.predictor.predict(training)
