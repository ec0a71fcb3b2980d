"""The inputs of UMAP, for a study that omits UMAP because it is slow to compile."""

from ml_core.pipeline.plan import Plan
from ml_core.representations.outputs import SentenceVectorReader
from ml_core.representations.stages import SENTENCE_VECTORS


def run_sentence_vectors(study_runner, plan):
    """Save the vectors of the only retrieval job of `plan`, and return their reader."""
    (retrieval_job,) = study_runner.find_jobs(plan, "sentence-retrieval")
    vectors_plan = Plan()
    key = vectors_plan.add(SENTENCE_VECTORS("", retrieval_job.settings, **retrieval_job.inputs))
    study_runner.run(vectors_plan)
    return SentenceVectorReader(study_runner.get_output_directory(key))
