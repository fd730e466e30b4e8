"""Requests that schemathesis makes from the OpenAPI file, valid and not, get a described answer and never a 500."""

import os

import schemathesis
from hypothesis import given, settings, strategies
from schemathesis.checks import not_a_server_error

from tests.support.jobs import FIX
from tests.support.web import OPENAPI, Server, check_against_openapi

EXAMPLES = int(os.environ.get("ROUTE_EXAMPLES", "3"))
LONG_POLLS = ("/v1/wait", "/v1/log")


def test_no_request_is_a_server_error(own_jobs):
    world = own_jobs.world
    world.model.play(FIX, "Done.")
    job = own_jobs.run()
    # A merged job can be read, and no act can make it run anything.
    own_jobs.verb("merge", job)
    server = Server(world).start()
    server.review()

    def try_out(operation, mode):
        @settings(max_examples=EXAMPLES)
        @given(operation.as_strategy(generation_mode=mode), strategies.sampled_from([True, True, False]))
        def ask(case, is_about_the_job):
            if is_about_the_job and "id" in (case.path_parameters or {}):
                case.path_parameters["id"] = job["job_id"]
            if operation.path in LONG_POLLS:
                case.query = (case.query or {}) | {"timeout": 0}
            token = server.act_authorization if operation.method == "post" else server.authorization
            response = case.call(base_url=server.url, headers=token)
            case.validate_response(response, checks=[not_a_server_error])
            check_against_openapi(operation.method, operation.path, response.status_code, response.json())

        ask()

    for result in schemathesis.openapi.from_dict(OPENAPI).get_all_operations():
        operation = result.ok()
        try_out(operation, schemathesis.GenerationMode.POSITIVE)
        if operation.body or operation.query:
            try_out(operation, schemathesis.GenerationMode.NEGATIVE)
