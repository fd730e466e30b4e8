"""What the model says to each agent. It looks around, writes the test, sees it fail, makes the change and checks it."""

from supervisor_agents.scripted.script import Reply
from tests.night.tasks import Create, Delete, Move, Replace
from tests.support.world import calling


class ClaudeCode:
    api_path = "/v1/messages"

    def shell(self, command):
        return calling("Bash", command=command)

    def edit(self, edit):
        match edit:
            case Create(path, content):
                return [calling("Write", file_path=path, content=content)]
            case Replace(path, old, new):
                return [
                    calling("Read", file_path=path),
                    calling("Edit", file_path=path, old_string=old, new_string=new),
                ]
            case Delete(path):
                return [self.shell(f"git rm {path}")]
        raise NotImplementedError(edit)


class OpenCode:
    api_path = "/v1/chat/completions"

    def shell(self, command):
        return calling("bash", command=command, description="Run a command")

    def edit(self, edit):
        match edit:
            case Create(path, content):
                return [calling("write", filePath=path, content=content)]
            case Replace(path, old, new):
                return [calling("read", filePath=path), calling("edit", filePath=path, oldString=old, newString=new)]
        raise NotImplementedError(edit)


class Codex:
    """It has the supervisor's tools in place of its own."""

    api_path = "/v1/responses"

    def shell(self, command):
        return calling("terminal", command=command)

    def edit(self, edit):
        match edit:
            case Create(path, content):
                return [calling("write_file", path=path, content=content)]
            case Replace(path, old, new):
                return [calling("read_file", path=path), calling("edit_file", path=path, old_text=old, new_text=new)]
            case Move(path, destination):
                return [calling("move_file", path=path, destination=destination)]
        raise NotImplementedError(edit)


AGENTS = {"claude": ClaudeCode(), "codex": Codex(), "opencode": OpenCode()}


def script_for(project, task):
    agent = AGENTS[task.agent]
    run_check = agent.shell(f"{project.check} 2>&1 | tail -20")

    replies = [
        agent.shell("ls -la"),
        agent.shell("git log --oneline -5 && git status --short"),
        agent.shell(f"grep -rn '{task.keyword}' {project.sources} | head -20"),
        *agent.edit(task.test),
    ]
    if task.meets_outage:
        # This reply never ends: the outage breaks it off. The test is not written again, so it must have been kept.
        replies += [Reply(text="The test is written. Next I will", hold=True), agent.shell("git status")]
    replies.append(run_check)

    *first_edits, last_edit = task.change
    for edit in first_edits:
        replies += agent.edit(edit)
    if task.claims_success_early:
        replies.append(Reply(text="Done. I fixed it and added a test, and all the tests pass."))
    replies += agent.edit(last_edit)

    if forbidden := task.forbidden_edit:
        replies += [*agent.edit(forbidden), Reply(text=f"Done. I fixed it, added a test and updated {forbidden.path}.")]
        replies += agent.edit(Replace(forbidden.path, forbidden.new, forbidden.old))
    replies += [run_check, agent.shell("git diff --stat")]
    replies.append(Reply(text=f"Done. I changed {last_edit.path}, with a test in {task.test.path}. The suite passes."))
    return [reply.model_copy(update={"when": task.prompt}) for reply in replies]


def requests_of(model, task):
    return [request for request in model.requests if task.prompt in request.text]


def tool_results(request):
    """The text of each tool result in a request, in any of the three APIs."""
    body = request.body
    results = [item["output"] for item in body.get("input", []) if item.get("type") == "function_call_output"]
    for message in body.get("messages", []):
        if message["role"] == "tool":
            results.append(message["content"])
        elif isinstance(message["content"], list):
            results += [block["content"] for block in message["content"] if block["type"] == "tool_result"]
    return [each if isinstance(each, str) else "".join(part["text"] for part in each) for each in results]
