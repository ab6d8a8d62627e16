"""All that mining finds out about the episodes, and the tables that say it."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from wildnav_data.longtail.clustering.clusters import Clustering
from wildnav_data.longtail.collecting import what_to_collect
from wildnav_data.longtail.columns import Coded, distinct_by_group, highest_by_group, mean_by_group
from wildnav_data.longtail.corpus import Corpus
from wildnav_data.longtail.enrichment import enrichment
from wildnav_data.longtail.events import HardSet
from wildnav_data.longtail.features import Features
from wildnav_data.longtail.patterns import risk_by_pattern
from wildnav_data.longtail.reflection.verdicts import Verdicts
from wildnav_data.longtail.suspects import TRUSTED
from wildnav_data.longtail.tail import NO_CLUSTER, TABLES, table_of
from wildnav_format.vocabulary import FUTURE_STEPS, HISTORY_STEPS


@dataclass(frozen=True, slots=True)
class Findings:
    corpus: Corpus
    features: Features
    patterns: Coded
    rarity: np.ndarray
    is_rare: np.ndarray
    is_hard: np.ndarray
    suspects: Coded
    hard: HardSet
    verdicts: Verdicts
    clustering: Clustering

    @property
    def is_suspect(self) -> np.ndarray:
        return self.suspects.codes != TRUSTED

    def tables(self) -> dict[str, pa.Table]:
        episodes = self._episodes()
        enriched = enrichment(self.hard, self.clustering.labels, self.verdicts.causes)
        return {
            "episodes": episodes,
            "patterns": risk_by_pattern(self.corpus, self.patterns, self.is_rare, self.is_hard),
            "clusters": self._clusters(),
            "enrichment": pa.Table.from_pylist(enriched, TABLES["enrichment"]),
            "events": self._events(episodes),
            "collect": what_to_collect(self.corpus, self.patterns, self.hard, self.is_suspect),
        }

    def _episodes(self) -> pa.Table:
        corpus, places = self.corpus, self.clustering.places.astype(float)
        # Taking by these spreads a column of the hard set over the corpus, with null for the others.
        in_hard = pa.array(np.cumsum(self.is_hard) - 1, mask=~self.is_hard)
        explanations = pa.array(self.verdicts.explanations, pa.string())
        sources = Coded(["geometry", "teacher"], explanations.is_valid().cast(pa.int32()).to_numpy())
        return table_of(
            "episodes",
            episode_id=corpus.ids,
            features=self.features.to_arrow(),
            rarity=self.rarity,
            is_rare=self.is_rare,
            is_hard=self.is_hard,
            cluster=pa.array(self.clustering.labels, pa.int32()).take(in_hard).fill_null(NO_CLUSTER),
            video_id=corpus.video_id.to_arrow(),
            t=corpus.t,
            split=corpus.split.to_arrow(),
            ade=corpus.ade,
            fde=corpus.fde,
            pattern=self.patterns.to_arrow(),
            suspect=self.suspects.to_arrow(),
            event=pa.array(self.hard.event, pa.int32()).take(in_hard),
            causes=self.verdicts.causes_to_arrow().take(in_hard),
            cause_source=sources.to_arrow().take(in_hard),
            reflection=explanations.take(in_hard),
            map_x=pa.array(places[:, 0], from_pandas=True).take(in_hard),
            map_y=pa.array(places[:, 1], from_pandas=True).take(in_hard),
        )

    def _clusters(self) -> pa.Table:
        corpus, clusters, size = self.corpus, self.clustering.clusters, len(self.clustering.clusters)
        members = self.clustering.labels != NO_CLUSTER
        labels, rows, places = self.clustering.labels[members], self.hard.rows[members], self.clustering.places[members]
        middles = np.reshape([np.median(places[labels == label], axis=0) for label in range(size)], (size, 2))
        return table_of(
            "clusters",
            cluster=np.arange(size),
            name=[cluster.name for cluster in clusters],
            features=[cluster.features for cluster in clusters],
            episodes=np.bincount(labels),
            events=distinct_by_group(labels, self.hard.event[members], size),
            videos=distinct_by_group(labels, corpus.video_id.codes[rows], size),
            rare=np.bincount(labels[self.is_rare[rows]], minlength=size),
            suspect=np.bincount(labels[self.is_suspect[rows]], minlength=size),
            hard_rate=[cluster.hard_rate for cluster in clusters],
            ade=mean_by_group(labels, corpus.ade[rows], size),
            fde=mean_by_group(labels, corpus.fde[rows], size),
            map_x=middles[:, 0],
            map_y=middles[:, 1],
            example_id=corpus.ids.take(rows[highest_by_group(labels, corpus.ade[rows])]),
        )

    def _events(self, episodes: pa.Table) -> pa.Table:
        hard, t = self.hard, self.corpus.t[self.hard.rows]
        worst = episodes.drop_columns("features").take(hard.rows[hard.worst_of_events])
        own = ("event", "video_id", "ade", "fde", "pattern", "cluster", "causes", "suspect")
        return table_of(
            "events",
            **{name: worst[name] for name in own},
            example_id=worst["episode_id"],
            start_s=t[highest_by_group(hard.event, -t)] - (HISTORY_STEPS - 1),
            end_s=t[highest_by_group(hard.event, t)] + FUTURE_STEPS,
            episodes=np.bincount(hard.event),
        )
