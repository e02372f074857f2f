"""The standard benchmarks: who made them, and the public files, at fixed commits, that hold them."""

from typing import NamedTuple

_CONVE = "TimDettmers/ConvE/f3c0eb286025410fa5b4c04696c918264163d0ca"
_KG_BERT = "yao8839836/kg-bert/0b8f625108efcb9b43603b6840f2548ff3d3c973"
_INFERBEDDINGS = "uclnlp/inferbeddings/80492a7aebcdcac21e758514c8af403d77e8594a"


class Download(NamedTuple):
    path: str  # owner/repository/commit/file
    sha256: str
    split: str | None = None  # None for an archive of train.txt, valid.txt and test.txt


class Benchmark(NamedTuple):
    credit: str
    downloads: list[Download]


BENCHMARKS = {
    "wn18rr": Benchmark(
        "Dettmers, Minervini, Stenetorp and Riedel, 2018",
        [
            Download(
                f"{_CONVE}/WN18RR.tar.gz", "1eb9152f804c140d163462c0d49f65e5a0b30ab5fbb375c5e3353c11a6249060"
            )
        ],
    ),
    "fb15k-237": Benchmark(
        "Toutanova and Chen, 2015",
        [
            Download(
                f"{_CONVE}/FB15k-237.tar.gz",
                "311df7930f842a02979eaa7a802484a6afe62303c07f915f1e6edbc30cbe05e8",
            )
        ],
    ),
    "umls": Benchmark(
        "McCray, 2003",
        [
            Download(
                f"{_CONVE}/umls.tar.gz", "26223aa91f0ec8db2324e0f489b9a4425e04d1d0df72ce5cfd62af4b91aee6fd"
            )
        ],
    ),
    "kinships": Benchmark(
        "Denham, 1973",
        [
            Download(
                f"{_CONVE}/kinship.tar.gz", "a3cb9ca67213eb38133aebc12901195e283d844ebd59f1a6cbf2d4fa12ced4e6"
            )
        ],
    ),
    "wn11": Benchmark(
        "Socher, Chen, Manning and Ng, 2013",
        [
            Download(
                f"{_KG_BERT}/data/WN11/train.tsv",
                "1a49d78c8bbd2285514f7aaa4d5c9390c1fbb4fdd7151013d8285b01420b4651",
                "train",
            ),
            Download(
                f"{_KG_BERT}/data/WN11/dev.tsv",
                "c98b66ad43717096069551df27b4261f5ddf336d6c742848b52d5f17c3bfaaa0",
                "valid",
            ),
            Download(
                f"{_KG_BERT}/data/WN11/test.tsv",
                "ebcf1c6f84d5f27c85e173f399ae7c4755fd582a0d95c7173369f6ca539c9f0f",
                "test",
            ),
        ],
    ),
    "fb13": Benchmark(
        "Socher, Chen, Manning and Ng, 2013",
        [
            Download(
                f"{_KG_BERT}/data/FB13/train.tsv",
                "a5fbd015907724cea39d1eb8379cdd5b4859515196beda261e302401428035fb",
                "train",
            ),
            Download(
                f"{_KG_BERT}/data/FB13/dev.tsv",
                "431d05a8dd27cf5adbfc9ae5f7f3f40037bcdc9632bfc87eccdb4895e2633c6c",
                "valid",
            ),
            Download(
                f"{_KG_BERT}/data/FB13/test.tsv",
                "a85b2e843f64b2020987bf3e99aac0a875ac5d05e900f5a63a37305b7c34741b",
                "test",
            ),
        ],
    ),
    "wn18": Benchmark(
        "Bordes, Glorot, Weston and Bengio, 2013",
        [
            Download(
                f"{_INFERBEDDINGS}/data/wn18/wordnet-mlj12-train.txt",
                "24c9b02dc57d3ae8ca8467ce355995edee7be8eddc3bd070ee34d3c6fc3c95eb",
                "train",
            ),
            Download(
                f"{_INFERBEDDINGS}/data/wn18/wordnet-mlj12-valid.txt",
                "13347bfb5e17d1cae003e0bfe29b4716d3ab748e8cfb6af997138d37da3a51dc",
                "valid",
            ),
            Download(
                f"{_INFERBEDDINGS}/data/wn18/wordnet-mlj12-test.txt",
                "d22c19d176d4ba6a6f0d0c6bfce39ab3c16e3b20e1df6f9efe0d9ed86542fa10",
                "test",
            ),
        ],
    ),
    "fb15k": Benchmark(
        "Bordes, Usunier, Garcia-Duran, Weston and Yakhnenko, 2013",
        [
            Download(
                f"{_INFERBEDDINGS}/data/fb15k/freebase_mtr100_mte100-train.txt",
                "f9cdfd2685f6483bd3a499d433919b15d62f0715c6cf18b2ca30c2aa5c47a704",
                "train",
            ),
            Download(
                f"{_INFERBEDDINGS}/data/fb15k/freebase_mtr100_mte100-valid.txt",
                "471929cde9cf74b1caa8348c2b601c8010d6b2f2a56bae49b4ebfd14c9bce855",
                "valid",
            ),
            Download(
                f"{_INFERBEDDINGS}/data/fb15k/freebase_mtr100_mte100-test.txt",
                "5b60b4de325482c3368e22d0b7452d465b09a610fea0ce3768d8b1e8b5a7e42a",
                "test",
            ),
        ],
    ),
}
