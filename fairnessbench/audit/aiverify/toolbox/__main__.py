from fairnessbench.audit.base import run_command

if __name__ == "__main__":
    run_command("aiverify", "toolbox")
