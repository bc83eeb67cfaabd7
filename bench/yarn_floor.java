import java.nio.file.Files;
import java.nio.file.Path;
import java.security.PrivilegedExceptionAction;
import java.util.List;
import java.util.Map;
import java.util.Scanner;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.records.*;
import org.apache.hadoop.yarn.client.api.*;
import org.apache.hadoop.yarn.conf.YarnConfiguration;

/**
 * A launcher that costs nothing, to measure what YARN itself takes. Arguments: COUNT COMMAND DIR.
 *
 * <p>Each line on stdin starts an application, with no files to localize. Its ApplicationMaster is
 * a shell that only hands over its token, and this JVM, which is running already, does the rest.
 */
class Floor {
  static final YarnConfiguration CONF = new YarnConfiguration();
  static final Resource SIZE = Resource.newInstance(256, 1);
  static final int POLL_MS = 5;

  static ContainerLaunchContext launching(String command) {
    return ContainerLaunchContext.newInstance(Map.of(), Map.of(), List.of(command), null, null, null);
  }

  static UserGroupInformation startMaster(YarnClient client, Path dir) throws Exception {
    var application = client.createApplication().getApplicationSubmissionContext();
    var tokens = dir.resolve(application.getApplicationId() + ".tokens");
    var handOver = "sh -c 'cp $HADOOP_TOKEN_FILE_LOCATION %1$s~; mv %1$s~ %1$s; exec sleep 600'";
    application.setAMContainerSpec(launching(String.format(handOver, tokens)));
    application.setResource(SIZE);
    client.submitApplication(application);
    while (!Files.exists(tokens)) Thread.sleep(POLL_MS);
    var master = UserGroupInformation.createRemoteUser("master");
    master.addCredentials(Credentials.readTokenStorageFile(tokens.toFile(), CONF));
    return master;
  }

  static Void startGang(int count, String command) throws Exception {
    try (var scheduler = AMRMClient.createAMRMClient(); var nodes = NMClient.createNMClient()) {
      scheduler.init(CONF);
      scheduler.start();
      nodes.init(CONF);
      nodes.start();
      nodes.cleanupRunningContainersOnStop(false);
      scheduler.registerApplicationMaster("", -1, "");
      var request = new AMRMClient.ContainerRequest(SIZE, null, null, Priority.newInstance(0));
      for (int i = 0; i < count; i++) scheduler.addContainerRequest(request);
      for (int started = 0; started < count; Thread.sleep(POLL_MS)) {
        for (Container container : scheduler.allocate(0).getAllocatedContainers()) {
          if (started++ < count) nodes.startContainer(container, launching(command));
        }
      }
    }
    return null;
  }

  public static void main(String[] args) throws Exception {
    CONF.setInt(YarnConfiguration.YARN_CLIENT_APPLICATION_CLIENT_PROTOCOL_POLL_INTERVAL_MS, POLL_MS);
    try (var client = YarnClient.createYarnClient()) {
      client.init(CONF);
      client.start();
      PrivilegedExceptionAction<Void> gang = () -> startGang(Integer.parseInt(args[0]), args[1]);
      for (var lines = new Scanner(System.in); lines.hasNextLine(); lines.nextLine()) {
        startMaster(client, Path.of(args[2])).doAs(gang);
      }
    }
  }
}
