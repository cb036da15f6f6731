"""An error carries the parameters that it names."""

import pickle
import re

import numpy as np
import pytest
from samples import blobs

import fastelm

X, Y = blobs()


@pytest.mark.parametrize(
    "options",
    [
        dict(method="svm"),
        dict(n_hidden=0),
        dict(n_networks="3"),
        dict(alpha=[]),
        dict(cv=[([0], [0])]),
        dict(cv="five"),
        dict(class_weight={5: 1}),
        dict(class_weight={1: -1}),
        dict(sample_weight=np.zeros(200)),
        dict(groups=[1]),
        dict(random_state=-1),
        dict(n_jobs=0),
        dict(dtype="int8"),
    ],
    ids=lambda options: next(iter(options)),
)
@pytest.mark.parametrize("function", [fastelm.fit, fastelm.evaluate])
def test_the_parameter_can_be_renamed_even_after_a_trip_between_processes(function, options):
    with pytest.raises((ValueError, TypeError)) as caught:
        function(X, Y, **options)
    (name,), error = options, pickle.loads(pickle.dumps(caught.value))
    assert error.parameters == (name,)
    assert error.args == (str(caught.value),)
    assert str(error).isprintable()
    assert error.reworded(str.upper) == str(error).replace(name, name.upper(), 1) != str(error)


@pytest.mark.parametrize("text", ["class_weight", "\0cv\0", "{0} %s $x"])
def test_users_text_is_never_taken_for_a_parameter(text):
    with pytest.raises(ValueError, match="not one of the classes") as caught:
        fastelm.fit(X, Y, class_weight={text: 1})
    assert caught.value.reworded(str.upper).startswith(f"CLASS_WEIGHT names {text!r}, which")


def test_every_method_that_can_be_named_exists():
    with pytest.raises(ValueError, match="method must be") as caught:
        fastelm.fit(X, Y, method=None)
    named = re.findall("'(.+?)'", str(caught.value))
    assert [fastelm.fit(X, Y, method=own).report.method for own in named] == named
    assert len(named) == 6
