import pickle

import numpy as np
import pytest

from tests.episodes.walks import path, posed_frames, seen
from tests.perceive.boxes import locate
from wildnav_data.episodes.cutting import cut_episodes
from wildnav_data.episodes.settings import EpisodeSettings
from wildnav_data.perceive.vocabulary import URBAN, URBAN_FILE, read_vocabulary
from wildnav_data.pipeline.graph import resolve
from wildnav_data.reconstruct.points import track_weights
from wildnav_data.reconstruct.tracker import Tracker
from wildnav_data.settings import read_config, resolve_settings
from wildnav_data.stages.pipelines import VIDEO, footage_id
from wildnav_data.teacher.rules import write_rationale
from wildnav_format.camera import Camera, Lens
from wildnav_format.errors import UsageError
from wildnav_format.objects import Detection
from wildnav_format.schema import Video


@pytest.mark.parametrize(
    ("label", "category"),
    [
        ("Pedestrian", "person"),
        ("Person_sitting", "person"),
        ("motorbike", "motorcycle"),
        ("pottedplant", "planter"),
        ("potted plant", "planter"),
        ("Trash bin Can", "bin"),
        ("traffic-light", "traffic light"),
        ("toothbrush", None),
        ("N/A", None),
        ("LABEL_1", None),
    ],
)
def test_detectors_labels_get_one_name(label, category):
    assert list(URBAN.label_ids({7: label})) == ([category] if category else [])


OWN = """name,moves,placement,typical_height_m,role,marks_crossing,prompts
tuk-tuk,yes,,1.8,vehicle,,"auto rickshaw, tuk tuk"
lantern,no,raised,0.5,,,
tactile strip,no,flat,,crosswalk,yes,
"""


@pytest.fixture
def read(tmp_path):
    def read_text(text, encoding="utf-8"):
        (tmp_path / "own.csv").write_text(text, encoding=encoding)
        return read_vocabulary(tmp_path / "own.csv")

    return read_text


def test_a_file_as_a_spreadsheet_saves_it_is_the_same_vocabulary(read):
    saved = """My things;;
Notes;Name;Moves;Placement;Typical height (m);Role;Marks crossing;Prompts;;
;Tactile  strip;FALSE;Flat;;Crosswalk;TRUE
;;;;
seen in Bangkok;Tuk-Tuk;Yes;;1,8 m;vehicle;;Auto rickshaw, tuk tuk,
;lantern;0;raised;,5
;lantern;0;raised;\uff10\uff0e\uff15
"""
    vocabulary = read(OWN)
    assert read(saved, "utf-8-sig") == vocabulary
    assert [category.name for category in vocabulary] == ["lantern", "person", "tactile strip", "tuk-tuk"]
    assert (vocabulary["tuk-tuk"].typical_height_m, vocabulary["tuk-tuk"].phrases) == (
        1.8,
        ("auto rickshaw", "tuk tuk"),
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1.8", "180", "line 2 has typical_height_m '180'"),
        ("1.8", "nan", "line 2 has typical_height_m 'nan'"),
        ("1.8", "", "line 2: 'tuk-tuk' needs a typical_height_m"),
        ("tuk-tuk,yes", "tuk-tuk,", "line 2 has no moves"),
        ("raised", "hanging", "line 3 has placement 'hanging'.*'flat'"),
        ("lantern", "?", "line 3 has name '\\?'"),
        ("lantern", "\x1b[32mlantern", "line 3 has name .*plain words"),
        ("lantern", "Auto-rickshaw", "stands for both 'tuk-tuk' and 'auto-rickshaw'"),
        ("lantern", "person", "line 3: 'person' moves"),
        ("prompts", "prompt", "name it 'prompts'"),
        ('"', "", "line 2 has 'tuk tuk' beyond the last column"),
        (OWN.partition("\n")[2], "", "no category"),
    ],
)
def test_a_wrong_file_is_refused_with_its_line(read, old, new, message):
    with pytest.raises(UsageError, match=f"own.csv: .*{message}"):
        read(OWN.replace(old, new))


def test_settings_hold_the_content_of_a_file_beside_the_config(read, tmp_path):
    (tmp_path / "config.yaml").write_text("perceive: {vocabulary: own.csv}")
    with pytest.raises(UsageError, match=r"own\.csv: it cannot be read"):
        read_config(tmp_path / "config.yaml")
    vocabulary = read(OWN)
    settings = resolve_settings(read_config(tmp_path / "config.yaml"))
    assert settings.perceive.vocabulary == vocabulary
    assert "own.csv" not in settings.model_dump_json()
    assert resolve_settings(settings.model_dump(mode="json")) == settings


def test_a_worker_knows_settings_again_and_so_keeps_its_model():
    settings = resolve_settings().perceive
    unused = pickle.loads(pickle.dumps(settings))
    assert settings.vocabulary["car"].moves
    assert len({settings, unused}) == 1


def test_each_backend_has_its_own_model_and_scores():
    grounding = {"perceive": {"backend": "grounding-dino"}}
    stored = resolve_settings({"perceive": {"size_px": 200, "keep_faces": True}}).model_dump(mode="json")
    switched = resolve_settings(stored, grounding)
    assert (switched.perceive.model, switched.perceive.label_score) == ("IDEA-Research/grounding-dino-tiny", 0.35)
    assert (switched.perceive.size_px, switched.perceive.keep_faces) == (None, True)
    tuned = resolve_settings({"perceive": {"label_score": 0.5}}, grounding).model_dump(mode="json")
    assert resolve_settings(tuned, grounding).perceive.label_score == 0.5
    assert resolve_settings(tuned, {"perceive": {"backend": "closed-set"}}) == resolve_settings()
    with pytest.raises(UsageError, match="at least 320"):
        resolve_settings(grounding, {"perceive": {"size_px": 200}})


def test_an_edit_reruns_only_what_it_bears_on(read):
    def made(text, **values):
        video = Video(video_id="v", source="a")
        settings = resolve_settings({"perceive": {"vocabulary": read(text).model_dump(), **values}})
        fingerprints = {name: step.fingerprint for name, step in resolve(VIDEO, video, settings).items()}
        return (fingerprints | {"frames": footage_id(video, settings)}).items()

    def changed(old, new):
        shipped = URBAN_FILE.read_text()
        return {stage for stage, _ in made(shipped.replace(old, new)) - made(shipped)}

    geometry = {"odometry", "thumbnails", "hash_thumbnails", "deduplicate", "calibrate", "motion", "screen"}
    geometry |= {"publish", "frames"}
    assert changed("Copy this", "Keep this") == set()
    assert changed("bench,no,standing,0.8", "bench,no,standing,0.5") == {"frames"}
    assert changed("bench,no", "bench,yes") == geometry
    assert changed("bench,no", "pew,no") == {"detect", "anonymize", *geometry}
    assert made(OWN, batch_pictures=1) == made(OWN)


def test_a_closed_set_detector_reports_the_users_categories_and_all_people(read):
    vocabulary = read("name,moves,typical_height_m,synonyms\nchild,yes,1.2,\nparasol,no,2,umbrella")
    found = vocabulary.label_ids({0: "Pedestrian", 1: "car", 2: "umbrella", 3: "child"})
    assert found == {"child": [3], "parasol": [2], "person": [0, 3]}


def test_own_categories_are_located_by_their_height(read):
    lantern = [Detection("lantern", 0.9, (0.48, 0.3, 0.52, 0.4))]
    camera = Camera(Lens.from_fov(16 / 9, 70, 0), 1.5, 0, 0)
    (small,), (large,) = (locate(lantern, camera, read(text)) for text in (OWN, OWN.replace("0.5", "1.0")))
    assert small.distance_m == pytest.approx(6.35, rel=0.01)
    assert large.distance_m == pytest.approx(2 * small.distance_m)


def test_own_categories_reach_tags_and_rationales(read):
    objects = [seen("tactile strip", 3), seen("lantern", 4), seen("tuk-tuk", 6, 0.8)]
    walk = posed_frames(path([1.3] * 9), objects=lambda t: objects)
    (episode,) = cut_episodes(walk, "video", "Oslo", "walk", None, EpisodeSettings(), read(OWN))
    analysis = write_rationale(episode).analysis
    assert episode.scenarios == ("crossing",)
    assert analysis.traversable_space == "Within 10 m I detect a tuk-tuk directly ahead."
    assert analysis.interaction_rules == "I should use the tactile strip if I cross the road."


def test_the_odometry_distrusts_what_the_user_says_moves(read):
    tracker = Tracker(320, 180, resolve_settings({"reconstruct": {"pixels": 82944}}).reconstruct)
    width, height = tracker.size
    wall = np.random.default_rng(0).integers(0, 255, (height // 6 + 1, width // 6 + 9), np.uint8)
    wall = wall.repeat(6, axis=0).repeat(6, axis=1)
    for frame in range(8):
        tracker.add(frame / 10, np.ascontiguousarray(wall[:height, 2 * frame : 2 * frame + width]), False)

    def weights(category, vocabulary):
        return track_weights(tracker.tracks(), {0: [Detection(category, 0.9, (0, 0, 0.5, 1))]}, vocabulary)

    assert np.array_equal(weights("tuk-tuk", read(OWN)), weights("car", URBAN))
    assert weights("tuk-tuk", read(OWN)).sum() < 0.8 * weights("lantern", read(OWN)).sum()
