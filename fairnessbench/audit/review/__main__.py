from fairnessbench.audit.alone import run_alone

if __name__ == "__main__":
    run_alone("review")
