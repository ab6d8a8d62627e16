"""Runs a flow for each line of its input, and answers with the run's id."""

import json
import sys
from contextlib import redirect_stdout

if __name__ == "__main__":
    from wildnav_flows.factory import task_runs
    from wildnav_flows.factory.flows import build_city, reprocess, sweep_inbox
    from wildnav_flows.longtail import longtail
    from wildnav_flows.training import train

    flows = {flow.name: flow for flow in (build_city, sweep_inbox, reprocess, train, longtail)}
    limit = task_runs.MAX_STAGE_RUNS
    for name, parameters in map(json.loads, sys.stdin):
        task_runs.MAX_STAGE_RUNS = parameters.pop("max_stage_runs", limit)
        with redirect_stdout(sys.stderr):
            state = flows[name](**parameters, return_state=True)
        print(json.dumps(str(state.state_details.flow_run_id)), flush=True)
