"""The explorer's pages, on tiny studies that a real worker has run.

All study types are in one module, because the `finished` fixture runs once for each module.
"""

import html
import io
import re
import zipfile
from xml.etree import ElementTree

import numpy as np
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from ml_core.study_file import StudyFile
from ml_core.vokenization.readers import POINTS_FILE, DatastoreMapReader
from ml_core.vokenization.vokenizer import Vokenizer
from tests.support.database import create_signed_in_client, get_user
from tests.support.synthetic_images import create_shape_concepts
from webapp.explorer.bilingual import views as bilingual_views
from webapp.explorer.vokenization.source import VokenSource
from webapp.jobs import inference_client
from webapp.jobs.inference_client import _post_request as post_over_http
from webapp.studies.study_files import launch_study_file

pytestmark = pytest.mark.django_db


@pytest.fixture
def study(finished):
    return finished["vokenization"]


def get_page(study, path, **params):
    return create_signed_in_client("viewer").get(f"/studies/{study.pk}/explore/{path}", params)


def get_sentence_answer(study, **params):
    client = create_signed_in_client("viewer")
    return client.get(f"/studies/{study.pk}/explore/", params, headers={"HX-Request": "true"})


def list_vokens(strip):
    return [subword.card.id for subword in strip.subwords]


def test_sentence_page_matches_corpus_page_and_exported_vokenizer(study, tmp_path):
    download = create_signed_in_client("viewer").get(
        f"/studies/{study.pk}/download/", {"name": "vokenizer/vlm"}
    )
    zipfile.ZipFile(io.BytesIO(b"".join(download.streaming_content))).extractall(tmp_path)
    vokenizer = Vokenizer(tmp_path)
    corpus_strips = get_page(study, "corpus/", language="ur").context["strips"]

    assert corpus_strips
    for corpus_strip in corpus_strips:
        text = corpus_strip.text
        context = get_sentence_answer(study, text=text, token=1).context
        expected_vokens = [token.vokens[0] for token in vokenizer.vokenize(text)]
        assert list_vokens(context["strips"][0]) == expected_vokens
        assert list_vokens(corpus_strip) == expected_vokens
        top_vokens = [card.id for card, _ in context["top_vokens"]]
        assert top_vokens == vokenizer.vokenize(text, 12)[1].vokens
        assert [word.text for word in corpus_strip.words] == re.findall(r"\w+|\S", text)


def test_sentence_page_groups_mixed_directions_into_runs(study):
    (strip,) = get_sentence_answer(study, text="یہ red circle ہے").context["strips"]

    assert [(run.direction, [word.text for word in run.items]) for run in strip.runs] == [
        ("rtl", ["یہ"]),
        ("ltr", ["red", "circle"]),
        ("rtl", ["ہے"]),
    ]


def test_sentence_page_numbers_the_vokens_that_two_strips_share(study):
    context = get_sentence_answer(study, text="red circle", second="red circle").context

    first, second = context["strips"]
    link_numbers = [subword.link_number for subword in first.subwords]
    assert context["shared_voken_count"] == len(set(list_vokens(first)))
    assert set(link_numbers) == set(range(1, context["shared_voken_count"] + 1))
    assert [subword.link_number for subword in second.subwords] == link_numbers


def test_sentence_page_shows_instructions_for_blank_text(study):
    assert "each token shows its voken" in get_sentence_answer(study, text="  ").text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("red " * 501, "the maximum is 2,000"),
        ("a" * 2000, "Voken"),
        ("🐕🎉", "no voken"),
        ("\u200b", "strip"),
        ("<img src=x>", "&lt;"),
    ],
    ids=["too long", "maximum length", "emoji", "invisible", "html"],
)
def test_sentence_page_handles_unusual_text(study, text, expected):
    response = get_sentence_answer(study, text=text, second="red", beside="model/vlm/0")

    assert expected in response.text
    assert "<img src=x>" not in response.text


def test_sentence_page_reports_that_no_inference_worker_is_alive(study, monkeypatch):
    monkeypatch.setattr(inference_client, "_post_request", post_over_http)

    assert "No inference worker is alive" in get_sentence_answer(study, text="red").text


def launch_vokenization_study(tiny_models, **settings):
    definition = tiny_models.get_vokenization_study() | {"name": "variant"}
    definition["settings"] |= settings
    study_file = StudyFile.parse_values(definition)
    return launch_study_file(study_file, tiny_models.data, get_user("member"))


def test_sentence_page_offers_only_the_model_of_the_shown_vokenizer(tiny_models):
    study = launch_vokenization_study(tiny_models, seeds=[2, 1])

    options = get_page(study, "").context["comparison_options"]

    assert [name for name in options if name.startswith("model/")] == ["model/vlm/2"]


def test_explorer_offers_no_image_matching_for_caption_teacher(tiny_models):
    study = launch_vokenization_study(tiny_models, arms=["vlm", "caption-teacher"])

    vlm_page = get_page(study, "picture/", arm="vlm").text
    caption_teacher_page = get_page(study, "picture/", arm="caption-teacher").text

    for text in ("Your image", 'type="file"'):
        assert text in vlm_page
        assert text not in caption_teacher_page
    assert "has no image encoder" in caption_teacher_page


def test_strip_svg_embeds_an_image_for_each_subword(study):
    svg = ElementTree.fromstring(get_page(study, "strip.svg", text="red < blue").content)

    assert [label.text for label in svg.findall(".//{*}text")] == ["red", "▁", "<", "blue"]
    assert len(svg.findall(".//{*}image")) == 4


def test_svg_link_saves_every_strip_as_one_figure(study):
    page = get_page(study, "", text="red", second="red circle", beside="model/vlm/0").text
    svg_url = html.unescape(re.search(r'href="([^"]*strip.svg[^"]*)"', page)[1])

    svg = ElementTree.fromstring(create_signed_in_client("viewer").get(svg_url).content)

    assert len(svg.findall(".//{*}image")) == 6
    assert len({cell.get("transform") for cell in svg.findall("{*}g")}) == 6
    assert [title.text[:9] for title in svg.findall("{*}text")] == ["Vokenizer"] * 2 + [
        "Predicted"
    ] * 2


def test_comparison_with_the_model_of_another_arm_uses_the_model_of_this_arm(study):
    context = get_page(study, "", text="red", beside="model/other/3").context

    assert context["comparison"] == "model/vlm/0"
    assert len(context["strips"]) == 2


def test_corpus_page_names_languages(study):
    assert ">Urdu (ur)</a>" in get_page(study, "corpus/").text


def test_caption_links_keep_the_posted_model(finished, monkeypatch):
    monkeypatch.setattr(bilingual_views, "IMAGES_PER_PAGE", 1)
    url = f"/studies/{finished['bilingual-lstm'].pk}/explore/captions/"

    page = create_signed_in_client("viewer").post(url, {"model": "mm/16/0"}).text

    assert 'href="?model=mm%2F16%2F0&amp;page=2"' in page
    assert "words/?model=mm%2F16%2F0" in page
    assert "Text and image (mm), hidden size 16, seed 0" in page


def test_glyph_rows_keep_latin_words_and_numbers_left_to_right(finished):
    page = get_page(finished["glyph-fusion"], "glyphs/", text="یہ red 12 ہے").text

    last_left_to_right_run = page.rpartition('dir="ltr"')[2].partition('dir="rtl"')[0]
    assert re.findall(r">(.)</small>", last_left_to_right_run) == list("red12")


def test_word_search_lists_vokens_whose_pages_highlight_the_word(study):
    response = get_page(study, "corpus/", word="Circle")

    card, excerpt = response.context["word_vokens"][0]
    highlight = f"<mark>{excerpt.highlighted}</mark>"
    assert excerpt.highlighted.strip() == "circle"
    assert highlight in response.text
    assert highlight in get_page(study, f"vokens/{card.id}/").text


def test_map_tile_with_several_vokens_zooms_in(study, tmp_path, monkeypatch):
    # The tiny study has no map, because UMAP is slow to import.
    np.save(tmp_path / POINTS_FILE, np.float32([[0, 0], [2, 3], [100, 100]]))
    monkeypatch.setattr(VokenSource, "open_map", lambda _: DatastoreMapReader(tmp_path))

    shared_tile, single_tile = get_page(study, "map/").context["tiles"]
    zoomed_page = get_page(study, f"map/{shared_tile.url}")

    assert shared_tile.voken_count == 2
    assert single_tile.url == single_tile.card.page_url
    assert re.findall(r'alt="Voken (\d+)"', zoomed_page.text) == ["0", "1"]
    assert "Show all" in zoomed_page.text


def test_nearest_words_page_lists_words_in_each_language(finished):
    response = get_page(finished["bilingual-lstm"], "words/", word="red")

    neighbors_by_language = response.context["neighbors_by_language"]
    assert len(neighbors_by_language) == 2
    for language, neighbors in neighbors_by_language.items():
        assert f'<bdi lang="{language}">{neighbors[0]["word"]}</bdi>' in response.text


@pytest.mark.parametrize(
    ("study_type", "path", "expected"),
    [
        ("vokenization", "picture/", "Rank of your image"),
        ("bilingual-lstm", "captions/", 'lang="es"'),
    ],
)
def test_upload_accepts_an_image_and_rejects_another_file(finished, study_type, path, expected):
    client = create_signed_in_client("viewer")
    url = f"/studies/{finished[study_type].pk}/explore/{path}"

    def post_file(content):
        form = {"upload": SimpleUploadedFile("a.png", content), "text": "red circle"}
        return client.post(url, form)

    assert expected in post_file(create_shape_concepts()[0].png).text
    assert "not a whole JPEG" in post_file(b"%PDF-1.4").text


def test_glyph_page_marks_unknown_tokens_and_missing_glyphs(finished):
    context = get_page(finished["glyph-fusion"], "glyphs/", text="red 红 ཀ").context

    assert [subword["unknown"] for subword in context["pieces"]] == [False, True, True]
    assert len(context["words"]) == 3
    assert len(context["characters"]) == 5
    assert context["missing"] == ["ཀ U+0F40"]


def launch_swept_study(content, sweep, tiny_models, **settings):
    content |= {"name": "swept", "sweep": sweep, "settings": content["settings"] | settings}
    return launch_study_file(StudyFile.parse_values(content), tiny_models.data, get_user("member"))


@pytest.mark.usefixtures("finished")
def test_swept_vokenizer_is_explored_by_its_variant(tiny_models):
    content = tiny_models.get_vokenization_study()
    study = launch_swept_study(content, {"datastore.vokens": [10, 20]}, tiny_models)
    arm = "vlm (vokens = 20)"  # its jobs are those of the finished study

    response = get_page(study, "", arm=arm, text="a red circle", beside=f"model/{arm}/0")

    assert len(response.context["strips"]) == 2
    assert "strip.svg?arm=vlm+%28vokens+%3D+20%29" in response.text
    assert "(vokens = 10)”, which is queued" in get_page(study, "", text="a red circle").text


@pytest.mark.usefixtures("finished")
def test_swept_lstm_is_queried_with_its_vocabulary(tiny_models):
    content = tiny_models.get_bilingual_study()
    study = launch_swept_study(content, {"vocabulary.size": [200, 300]}, tiny_models)

    response = get_page(study, "captions/", model="mm (size = 300)/16/0")

    assert response.context["captions"]
    assert not any(name.startswith("um") for name in response.context["model_names"])


def test_swept_glyphs_are_rendered_at_the_selected_variant(tiny_models):
    study = launch_swept_study(
        tiny_models.get_glyph_study(), {"rendering.width": [20, 40]}, tiny_models
    )
    narrow, wide = (
        get_page(study, "glyphs/", text="red", variant=f"width = {width}").text
        for width in (20, 40)
    )
    assert re.search('base64,[^"]+', narrow)[0] != re.search('base64,[^"]+', wide)[0]
