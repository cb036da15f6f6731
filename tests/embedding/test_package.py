"""What `import fastelm` offers, and what it leaves unloaded."""

import pytest
from processes import run
from samples import blobs

import fastelm


def test_predicting_loads_no_training_module(tmp_path):
    fastelm.fit(*blobs(n_features=6), n_hidden=4, updatable=True).save(tmp_path / "model")
    script = """
        import pickle

        def trains():
            return not {"fastelm._training", "fastelm._solve"}.isdisjoint(sys.modules)

        model = pickle.loads(pickle.dumps(fastelm.load("model"))).at_operating_point(recall=0.9)
        print(len(model.predict_proba(X)), trains())
        print(model.update(X, y * 1).report.rows_updated, trains())
    """
    assert run(tmp_path, script) == ["1500", "False", "1500", "True"]


def test_reviews_and_exports_load_only_when_used(tmp_path):
    fastelm.fit(*blobs(n_features=6), n_hidden=4).save(tmp_path / "model")
    script = """
        late = {"fastelm._review", "fastelm.kernels.walks", "fastelm._formats.onnx", "fastelm.plot"}
        model = fastelm.load("model")
        model.predict(X)
        print(len(late & set(sys.modules)))
        model.explain(X[:2])
        print(len(late & set(sys.modules)), {"onnx", "matplotlib"}.isdisjoint(sys.modules))
    """
    assert run(tmp_path, script) == ["0", "2", "True"]


def test_every_public_name_is_listed_and_found(tmp_path):
    script = """
        print(set(fastelm.__all__) <= set(dir(fastelm)))
        from fastelm import *
        print(fit is fastelm.fit, evaluate.__name__)
    """
    assert run(tmp_path, script) == ["True", "True", "evaluate"]
    with pytest.raises(AttributeError, match="no attribute 'fits'"):
        fastelm.fits  # noqa: B018
