import io
import random

import pytest

from capsgnn.data import ReadOptions, as_graphs, read_graphs
from capsgnn.data.atom_codes import ATOM_COLUMNS, BOND_COLUMNS
from capsgnn.data.ogb_import import import_ogb
from capsgnn.errors import InputError
from tests.data.writers import classes, lines, unpack, write_files

Chem = pytest.importorskip("rdkit.Chem")


def read(folder, text, name="m.csv", **options):
    return read_graphs(write_files(folder, {name: text}) / name, **options)


def random_smiles(seed):
    rng = random.Random(seed)
    parts = ["C", "N", "O", "C(=O)", "c1ccccc1", "C1CC1", "C(Cl)", "[NH2+]", "c1ccncc1"]
    return ["".join(rng.choices(parts, k=rng.randint(1, 6))) for _ in range(10)] + ["[Na+].[Cl-]"]


def by_ogb(smiles):
    graph = import_ogb("ogb.utils").smiles2graph(smiles)

    def named(names, rows):
        return [dict(zip(names, map(str, row), strict=True)) for row in rows]

    edges = zip(*graph["edge_index"].tolist(), named(BOND_COLUMNS, graph["edge_feat"]), strict=True)
    return named(ATOM_COLUMNS, graph["node_feat"]), sorted(edges)


def sdf(smiles, titles=True):
    text = io.StringIO()
    with Chem.SDWriter(text) as writer:
        for row, molecule in enumerate(map(Chem.MolFromSmiles, smiles)):
            molecule.SetProp("_Name", f"m{row}" if titles else "")
            molecule.SetProp("active", str(row % 2))
            writer.write(molecule)
    return text.getvalue()


@pytest.mark.parametrize("seed", range(3))
def test_tables_sd_files_and_lists_give_the_features_of_ogb(tmp_path, seed):
    smiles = random_smiles(seed)
    rows = [("ID", "SMILES", "active"), *((f"m{i}", s, i % 2) for i, s in enumerate(smiles))]
    for found in (read(tmp_path, lines(rows)), read(tmp_path, sdf(smiles), "m.sdf")):
        assert unpack(found) == [by_ogb(each) for each in smiles]
        assert list(zip(found.ids, classes(found), strict=True)) == [
            (name, str(active)) for name, _, active in rows[1:]
        ]
    assert unpack(as_graphs(smiles)) == unpack(found)


@pytest.mark.parametrize("titles", [True, False])
@pytest.mark.parametrize(
    "habit",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "\n" + text.replace("$$$$\n", "$$$$\n\n\n"),
        lambda text: text.removesuffix("\n\n$$$$\n"),
    ],
)
def test_an_sd_file_reads_the_same_however_it_was_saved(tmp_path, habit, titles):
    smiles = ["C/C=C/C", "c1ccccc1O"]
    found = read(tmp_path, habit(sdf(smiles, titles)), "m.sdf")
    assert (unpack(found), classes(found)) == ([by_ogb(each) for each in smiles], ["0", "1"])


@pytest.mark.parametrize(
    "bad", ["C1CC", "", "CC O", "C(C)(C)(C)(C)C", "CCé", "C" * 10_001], ids=len
)
def test_an_invalid_smiles_stops_training_and_is_marked_in_prediction(tmp_path, bad, capfd):
    text = f"id,smiles,y\na,CCO,0\nb,{bad},1\nc,N,1\n"
    with pytest.raises(InputError, match=r"m\.csv, line 3: .*SMILES"):
        read(tmp_path, text)
    found = read(tmp_path, text, predicting=True)
    assert ["line 3" in error for error in found.errors] == [False, True, False]
    assert unpack(found) == [by_ogb("CCO"), ([], []), by_ogb("N")]
    assert capfd.readouterr().err == ""


def test_one_message_names_every_unusable_molecule(tmp_path):
    with pytest.raises(InputError, match=r"line 2: .*1,000 atoms.* Likewise 'line 4', 'line 5'"):
        read(tmp_path, f"smiles,y\n{'C' * 1001},0\nC,1\nX,0\nY,1\n")


def test_an_invalid_record_keeps_its_id_and_its_place(tmp_path):
    text = sdf(["CCO", "CN", "O"]).replace(" N  ", " Zz ")
    with pytest.raises(InputError, match=r"m\.sdf, line 15: the record is not a valid molecule"):
        read(tmp_path, text, "m.sdf")
    found = read(tmp_path, text, "m.sdf", predicting=True)
    assert found.ids[found.errors != ""].tolist() == ["m1"]
    assert unpack(found)[2] == by_ogb("O")


def test_other_columns_are_features_only_when_named(tmp_path):
    text = "structure,ph,y\nC,7.5,0\nO,2,1\n"
    assert read(tmp_path, text, smiles="structure").nodes.number_names == ()
    found = read(tmp_path, text, smiles="structure", features="pH")
    assert [nodes[0] for nodes, _ in unpack(found)] == [
        by_ogb("C")[0][0] | {"ph": 7.5},
        by_ogb("O")[0][0] | {"ph": 2},
    ]
    with pytest.raises(InputError, match="--features cannot name 'y': it is a target"):
        read(tmp_path, text, smiles="structure", features="y", target="y")


@pytest.mark.parametrize("predicting", [True, False])
def test_new_data_need_not_use_the_column_names_of_the_training_file(tmp_path, predicting):
    options = read(tmp_path, "code,structure\na,C\n", smiles="structure", id="code").options
    found = read(tmp_path, "SMILES\nC\n", **vars(options) | {"predicting": predicting})
    assert (unpack(found), found.ids.tolist()) == ([by_ogb("C")], ["0"])


def test_a_repeated_id_stops_training_but_not_prediction(tmp_path):
    text = "id,smiles,y\na,C,0\na,O,1\n"
    with pytest.raises(InputError, match="line 3: 'id' is 'a', a repeated id"):
        read(tmp_path, text)
    assert read(tmp_path, text, predicting=True).ids.tolist() == ["a", "a"]


def test_analogues_share_a_group_unless_the_user_gives_groups(tmp_path):
    smiles = ["Cc1ccccc1", "Oc1ccccc1", "C1CC1N", "c1ccncc1", "CCO", "CCCO"]
    text = lines([("smiles", "y", "lab"), *((s, 0, i // 3) for i, s in enumerate(smiles))])
    groups = ["c1ccccc1", "c1ccccc1", "C1CC1", "c1ccncc1", "no rings", "no rings"]
    assert read(tmp_path, text).groups.tolist() == groups
    assert read(tmp_path, text, group="lab").groups.tolist() == list("000111")


def test_where_most_molecules_have_no_rings_only_copies_share_a_group(tmp_path):
    groups = read(tmp_path, "smiles,y\nCCN,0\nNCC.Cl,0\nCCO,1\n").groups
    assert groups[0] == groups[1] != groups[2]


def test_duplicates_and_conflicting_labels_are_reported(tmp_path):
    found = read(tmp_path, "id,smiles,y\na,CCO,0\nb,OCC,1\nc,N,1\nd,[NH3],1\ne,O,0\n")
    duplicates, conflicts = found.notes
    assert duplicates.startswith("Duplicate molecules: 2 ")
    assert conflicts.startswith("Conflicting labels: 1 ")
    assert conflicts.endswith("'a', 'b'.")
    assert len(found) == 5


@pytest.mark.parametrize("option", ["id", "smiles", "split", "ignore"])
def test_a_column_that_is_named_anew_must_be_there(tmp_path, option):
    options = read(tmp_path, "smiles,y\nC,0\n").options.overridden(**{option: "typo"})
    with pytest.raises(InputError, match="'typo'" if option != "smiles" else "--smiles"):
        read(tmp_path, "smiles,y\nC,0\n", **vars(options))


def test_invalid_molecules_are_left_out_only_on_request_and_never_in_silence(tmp_path, caplog):
    text = "smiles,y\nCCO,0.5\nX,1.5\nN,2.5\nC1CC,3.5\nC,4.5\n"
    with pytest.raises(InputError, match="leave out 2 of the 5 molecules, pass --drop-invalid"):
        read(tmp_path, text)
    found = read(tmp_path, text, drop_invalid=True)
    assert found.ids.tolist() == ["0", "2", "4"]
    assert found.targets.values[:, 0].tolist() == [0.5, 2.5, 4.5]
    assert unpack(found) == [by_ogb("CCO"), by_ogb("N"), by_ogb("C")]
    assert all(part in caplog.text for part in ("Left out: 2 of the 5", "line 3", "line 5"))
    assert not found.options.drop_invalid
    assert len(read(tmp_path, text, drop_invalid=True, predicting=True)) == 5
    with pytest.raises(InputError, match="No molecule is valid"):
        read(tmp_path, "smiles,y\nX,0\n", drop_invalid=True)


def test_a_list_of_smiles_may_begin_with_a_missing_one():
    found = as_graphs([None, float("nan"), "CCO"], options=ReadOptions(predicting=True))
    assert unpack(found) == [([], []), ([], []), by_ogb("CCO")]
