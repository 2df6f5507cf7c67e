from capsgnn.data.atom_codes import ATOM_COLUMNS, BOND_COLUMNS
from capsgnn.data.ogb_import import import_ogb


def test_every_code_of_the_benchmark_has_a_meaning():
    features = import_ogb("ogb.utils.features")
    assert list(map(len, ATOM_COLUMNS.values())) == features.get_atom_feature_dims()
    assert list(map(len, BOND_COLUMNS.values())) == features.get_bond_feature_dims()


def test_numbers_mean_what_they_do_in_the_benchmark():
    allowed = import_ogb("ogb.utils.features").allowable_features
    for column, name in ("atomic_number", "atomic_num"), ("formal_charge", "formal_charge"):
        assert list(map(int, ATOM_COLUMNS[column][:-1])) == allowed[f"possible_{name}_list"][:-1]
