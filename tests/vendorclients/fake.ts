// What vendorclients_test.go says of the fake that it has started.

function required(name: string): string {
	const value = process.env[name];
	if (!value) throw new Error(`${name} is not set; run this through go test`);
	return value;
}

export const url = required("FAKE_URL");
export const token = required("FAKE_TOKEN");
export const teamId = required("FAKE_TEAM");
export const projectId = required("FAKE_PROJECT");
